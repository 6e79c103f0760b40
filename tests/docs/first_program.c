/* The page's whole program, as a function for c_api.c to call. */
#define main first_program
#include "a-first-program.inc"
