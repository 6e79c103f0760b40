/* The extension by which a plugin takes over large ops for a library of its own. C99.
 *
 * Core offers each such op before it fuses anything. One that the plugin declines is expanded into
 * kernels or, if it has no expansion, refused with the plugin's reason. One that it accepts runs
 * as a TENON_COMMAND_CLAIM, whose slots are the operands, which must not change, then the results
 * and the scratch memory, which overlap nothing. */
#ifndef TENON_CLAIMS_H_
#define TENON_CLAIMS_H_

#include "tenon_plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Each op is listed with its operands and results for one matrix of the batch, where m is `rows`, n
 * is `columns` and k is the lesser. Arrays have the claim's type unless marked. The factors are
 * stored as by the LAPACK routine named. A matrix whose factorisation fails gets NaNs. */
typedef enum TenonClaimOp {
  /* getrf: a[m,n] -> lu[m,n], i32 pivots[k], i32 permutation[m]; both count from 0. */
  TENON_CLAIM_LU = 0,
  /* geqrf: a[m,n] -> qr[m,n], tau[k] */
  TENON_CLAIM_QR = 1,
  /* geqp3: a[m,n], i32 jpvt[n] -> qr[m,n], i32 jpvt[n] counting from 1, tau[k] */
  TENON_CLAIM_PIVOTED_QR = 2,
  /* orgqr: qr[m,n], tau[reflectors] -> q[m,n], where reflectors <= n <= m */
  TENON_CLAIM_HOUSEHOLDER_PRODUCT = 3,
  /* syevd, with LOWER: a[n,n] -> vectors[n,n], ascending real values[n] */
  TENON_CLAIM_EIGH = 4,
  /* gesdd: a[m,n] -> real s[k]; with VECTORS also u[m,k], vh[k,n], or with FULL u[m,m], vh[n,n] */
  TENON_CLAIM_SVD = 5,
  /* geev: a[n,n] -> complex values[n]; with LEFT_VECTORS and VECTORS, a complex [n,n] for each */
  TENON_CLAIM_EIG = 6,
  /* gees: a[n,n] -> t[n,n]; with VECTORS also z[n,n] */
  TENON_CLAIM_SCHUR = 7,
  /* gehrd: a[n,n] -> h[n,n], tau[n-1] */
  TENON_CLAIM_HESSENBERG = 8,
  /* sytrd, with LOWER: a[n,n] -> t[n,n], real d[n], real e[n-1], tau[n-1] */
  TENON_CLAIM_TRIDIAGONAL = 9,
  /* potrf, with LOWER: a[n,n] -> factor[n,n], whose other triangle is zero */
  TENON_CLAIM_CHOLESKY = 10,
  /* trsm, with LOWER and the last four flags: a[m,m] if LEFT_SIDE or else a[n,n], b[m,n] -> x[m,n]
   */
  TENON_CLAIM_TRIANGULAR_SOLVE = 11,
  /* gemm, with TF32 and epilogues: lhs[m,depth], rhs[depth,n] -> product[m,n] of `result_type`.
   * Sums are in at least f32. The operands are laid out as their strides say, and the product by
   * rows. */
  TENON_CLAIM_DOT = 12,
  /* Since 1.1: SVD and EIGH for a program that names its method, so they have no expansion. */
  TENON_CLAIM_SVD_BY_QR = 13,         /* gesvd */
  TENON_CLAIM_SVD_BY_DIVISION = 14,   /* gesdd */
  TENON_CLAIM_EIGH_BY_REDUCTION = 15, /* syevd, or another that reduces to tridiagonal form */
  /* The rest is since 1.1 too. These two are DOT for other types, and each operand has its own. The
   * first takes I8 and U8 to I32, and wraps. The second takes floats of 8 bits to F16, BF16 or F32.
   * One that is declined may be offered again with `lhs.column` and `rhs.row` of 1. */
  TENON_CLAIM_INTEGER_DOT = 16,
  TENON_CLAIM_FLOAT8_DOT = 17,
  /* With TF32 and epilogues: image, filter -> output, as TenonConvolution says. Sums are in at
   * least f32. One that is declined may be offered again with the features of all arrays first or
   * last. */
  TENON_CLAIM_CONVOLUTION = 18,
  /* Likewise, without epilogues: the gradients of the sum of that convolution times `output`. */
  TENON_CLAIM_IMAGE_GRADIENT = 19,  /* output, filter -> image */
  TENON_CLAIM_FILTER_GRADIENT = 20, /* image, output -> filter */
  /* With INVERSE and REAL: x[lengths...] -> y[lengths...], by rows and never scaled. With REAL, the
   * signal is real and the spectrum's last axis has n / 2 + 1 elements. A spectrum that is given
   * is exactly that of a real signal. `type` is the complex one. */
  TENON_CLAIM_FFT = 21,
  /* With TF32: queries, keys, values and perhaps a mask -> output, as TenonAttention says. `rows`
   * counts a matrix's queries and `columns` its keys. Sums are in at least f32. */
  TENON_CLAIM_ATTENTION = 22,
  /* A custom call or a composite that has one of the extension's `names`: its operands -> its
   * results, as the claim's `call` lists them. */
  TENON_CLAIM_CALL = 23
} TenonClaimOp;

typedef enum TenonClaimFlag {
  TENON_CLAIM_LOWER = 1, /* Only the lower triangle is read; without it, only the upper. */
  TENON_CLAIM_VECTORS = 2,
  TENON_CLAIM_LEFT_VECTORS = 4,
  TENON_CLAIM_FULL = 8,
  TENON_CLAIM_LEFT_SIDE = 16,
  TENON_CLAIM_UNIT_DIAGONAL = 32,
  TENON_CLAIM_TRANSPOSE = 64,
  TENON_CLAIM_ADJOINT = 128,
  TENON_CLAIM_TF32 = 256, /* f32 operands may be rounded to tf32. */
  /* Since 1.1, a hint for EIGH: nothing reads the vectors, so anything may be left in them. */
  TENON_CLAIM_VALUES_ALONE = 512,
  /* Since 1.1, the epilogues. The first two each add an operand of the result's type, in this
   * order, and may be added to the sum before it is rounded. */
  TENON_CLAIM_BIAS = 1024,     /* A vector with a term for each column, or output feature. */
  TENON_CLAIM_RESIDUAL = 2048, /* An array that is laid out as the result is. */
  TENON_CLAIM_RELU = 4096,     /* At last, negative results become 0. A NaN stays a NaN. */
  /* Since 1.1, for FFT. */
  TENON_CLAIM_INVERSE = 8192,
  TENON_CLAIM_REAL = 16384
} TenonClaimFlag;

/* In elements. `row` or `column` is 1. */
typedef struct TenonMatrixStrides {
  int64_t batch;
  int64_t row;
  int64_t column;
} TenonMatrixStrides;

/* A dense array. Its axes are listed in a fixed order, and the strides, in elements, say in which
 * order they are stored. Entries past its rank are 0. */
typedef struct TenonClaimArray {
  int64_t sizes[5];
  int64_t strides[5];
} TenonClaimArray;

/* output[n,o,y...] is the sum over c and r... of filter[o,c,r...] times
 * image[n, first + c, y * stride + r * dilation - padding...], which is 0 outside the image. The
 * outputs and the image's features are each cut into `groups` runs, and `first` begins o's run. */
typedef struct TenonConvolution {
  int64_t spatial_rank; /* From 1 to 3. */
  int64_t groups;
  TenonClaimArray image;
  TenonClaimArray filter;
  TenonClaimArray output;
  int64_t strides[3];
  int64_t dilations[3];
  int64_t padding[3]; /* Not negative. */
} TenonConvolution;

typedef struct TenonFft {
  int64_t rank; /* From 1 to 3. */
  int64_t lengths[3];
} TenonFft;

/* For each member of a batch, output = softmax(masked(scale * queries keys^T)) values, with the
 * softmax along the keys. Each array lists the batch's axes and then the two of a matrix. A stride
 * is 0 along an axis that an array lacks, as when heads share their keys or a mask. */
typedef struct TenonAttention {
  int64_t batch_rank;      /* From 0 to 3. */
  TenonClaimArray queries; /* [rows, depth] */
  TenonClaimArray keys;    /* [columns, depth] */
  TenonClaimArray values;  /* [columns, width] */
  TenonClaimArray output;  /* [rows, width], of `result_type` */
  TenonClaimArray mask;    /* [rows, columns] */
  /* 0 if there is no mask. A score becomes `hidden` where a mask of BOOL is 0. A float is added. */
  int64_t mask_type;
  double scale;
  double hidden;
} TenonAttention;

/* All there is to know about an op. `batch`, `rows` and `columns` are above 0. A convolution or its
 * gradient has those, and `depth`, of the products that the convolution amounts to. */
typedef struct TenonClaim {
  size_t struct_size;
  int32_t op;    /* A TenonClaimOp. A plugin declines one that it does not know. */
  int32_t type;  /* TENON_TYPE_F32, F64, C64 or C128; of a product, its first operand's. */
  int32_t flags; /* TenonClaimFlags. */
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t reflectors;
  /* These four are a dot's, and the first two a convolution's too. DOT and convolutions take F16,
   * BF16, F32 and F64. */
  int32_t result_type; /* Of those: `type`, or F32 if that has 16 bits. */
  int64_t depth;
  TenonMatrixStrides lhs;
  TenonMatrixStrides rhs;
  /* In a segment: the op and its source location, for messages. Otherwise null. */
  const char* description;
  /* The rest is since 1.1. */
  int64_t rhs_type; /* Of a product's second operand. */
  TenonConvolution convolution;
  TenonFft fft;
  TenonAttention attention;
  /* For CALL, as tenon.h defines it, without the arrays and all that belongs to a run. The plugin
   * itself copies any aliased operand. A composite has its name as the target, its attributes as
   * the dictionary, and its version in decimal as the config. */
  const struct TenonCustomCall* call;
} TenonClaim;

/* What a plugin needs in order to run an op. Core zeroes it and sets its size first. */
typedef struct TenonClaimTerms {
  size_t struct_size;
  int32_t column_major; /* The layout of a factorisation's matrices. The batch is outermost. */
  uint64_t scratch_bytes;
  /* Since 1.1. Set it when declining, and core refuses the op with that error, not expands it. */
  int64_t forbids_expansion;
  /* Since 1.1, for LU, CHOLESKY, EIGH and SVD. If it is set, the plugin leaves what LAPACK leaves,
   * and core's kernels finish it: pivots count from 1, and the permutation and a factor's other
   * triangle may hold anything. The op then has a further result before its scratch memory, the
   * i32 `info` of each matrix, and core fills in the NaNs. */
  int64_t leaves_lapack_form;
} TenonClaimTerms;

#define TENON_EXTENSION_CLAIMS "claims"
typedef struct TenonClaimsExtension {
  size_t struct_size;
  uint64_t ops; /* Bit n is set if TenonClaimOp n is worth offering. */
  /* Names the library that was found for one of those ops, for the cache: it differs whenever
   * `claim` could answer differently. Asked only for programs with such an op to offer.
   * Lives as long as the backend. */
  const char* (*library)(TenonBackend* backend, int32_t op);
  /* Accepts the op by filling `terms`, or declines it with an error that says why. */
  TenonError* (*claim)(TenonBackend* backend, const char* target, const TenonClaim* claim,
                       TenonClaimTerms* terms);
  /* Optional, since 1.1: whether the target's library makes use of TENON_CLAIM_TF32. Core then
   * rounds the operands of such dots in kernels too, so that their size does not decide it. */
  int32_t (*uses_tf32)(TenonBackend* backend, const char* target);
  /* Optional, since 1.1: the plugin's own thresholds, in place of core's. It should look only at
   * the op and its sizes, and open no library. Core offers nothing for which it gives 0. */
  int32_t (*is_worth_offering)(TenonBackend* backend, const char* target, const TenonClaim* claim);
  /* Since 1.1: the flags of the epilogues that are worth offering. A product that is declined with
   * an epilogue is offered again with less of it. */
  int64_t epilogues;
  /* Since 1.1, for TENON_CLAIM_CALL: the targets of custom calls and names of composites that are
   * worth offering, with null after the last. A composite that is declined runs its decomposition,
   * and a custom call its registered function. */
  const char* const* names;
} TenonClaimsExtension;

#ifdef __cplusplus
}
#endif

#endif /* TENON_CLAIMS_H_ */
