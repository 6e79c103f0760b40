"""`tenon conform` on plugins with planted faults, and its reports."""

import os
import re
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

FAULTY = os.environ["FAULTY_PLUGIN"]
GUIDE = Path(__file__).parents[2] / "docs" / "plugins.md"

# The fault, the cases to run and the rule that must be named.
FAULTS = [
    ("no_execute", "rule/", "table"),
    ("crash_on_open", "rule/", "backends"),
    ("one_backend", "rule/backends", "backends"),
    ("groups_without_subgroups", "rule/description", "description"),
    ("timed_description", "rule/description", "description"),
    ("code_stays_in_process", "rule/code", "code"),
    ("one_program", "rule/programs", "programs"),
    ("small_blocks_overlap", "rule/allocation", "allocation"),
    ("writes_words", "rule/transfers", "transfers"),
    ("few_tasks", "rule/dispatch", "dispatch"),
    ("copies_words", "rule/copy", "copy"),
    ("extra_task", "narrow_stores", "bounds"),
    ("last_command_first", "rule/order", "order"),
    ("latest_segment_first", "rule/order", "order"),
    ("ignores_empty_segments", "rule/fences", "fences"),
    ("no_wait", "opcode/add/i8", "fences"),
    ("frees_at_once", "rule/free", "free"),
    ("own_errors", "rule/errors", "errors"),
    ("size_wraps", "rule/errors", "errors"),
    ("one_thread", "rule/threads", "threads"),
    ("resets_rounding", "rule/rounding", "rounding"),
    ("every_extension", "rule/extensions", "extensions"),
    ("no_f64_and_clz_counts_ones", "opcode/mul/f64", "opcodes"),
    ("no_f64_and_clz_counts_ones", "op/sine/f64", "results"),
    ("floor_rounds", "opcode/floor", "opcodes"),
    ("floor_rounds", "op/floor/f32", "results"),
]

SQUARE = """
func.func @main() {
  %x = stablehlo.constant dense<[2, 3]> : tensor<2xi32>
  %y = stablehlo.multiply %x, %x : tensor<2xi32>
  check.expect_eq_const %y, dense<[4, RESULT]> : tensor<2xi32>
  func.return
}
"""


def conform(*arguments, fault="", plugin=FAULTY):
    return subprocess.run(
        [os.environ["COMMAND"], "conform", "--plugin", plugin, *arguments],
        env={**os.environ, "FAULT": fault},
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )


def rules_of_the_guide():
    rules = re.findall(r"^(\d+)\. \*\*(\w+)\.\*\*", GUIDE.read_text(), re.MULTILINE)
    return {name.lower(): number for number, name in rules}


def test_core_computes_f64_for_a_plugin_without_it():
    run = conform("--filter", "/f64", "--filter", "op/sine/f32", fault="no_f64")
    assert run.returncode == 0, run.stdout
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) > 100


def test_a_refusal_names_the_op(tmp_path):
    program = tmp_path / "steps.mlir"
    program.write_text("""
func.func @main(%x: tensor<8xf32>, %y: tensor<9xf32>, %z: tensor<7xf32>)
    -> (tensor<8xf32>, tensor<9xf32>, tensor<7xf32>) {
  %a = stablehlo.abs %x : tensor<8xf32>
  %b = stablehlo.floor %y : tensor<9xf32>
  %c = stablehlo.negate %z : tensor<7xf32>
  return %a, %b, %c : tensor<8xf32>, tensor<9xf32>, tensor<7xf32>
}""")
    run = subprocess.run(
        [os.environ["COMMAND"], "compile", program, "--plugin", FAULTY],
        env={**os.environ, "FAULT": "floor_is_refused"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert re.search(r"floor at \S*steps.mlir:5: plugin \w+: no rounding", run.stderr)


def test_a_plugin_that_defers_its_work_passes():
    run = conform("--filter", "rule/", "--filter", "floor/f32")
    assert run.returncode == 0, run.stdout


def test_structs_in_the_sizes_of_the_first_version_pass():
    cases = ["--filter", "rule/extensions/claims", "--filter", "rule/description"]
    run = conform(*cases, fault="older")
    assert run.stdout.endswith("3 passed, 0 failed, 1 skipped\n"), run.stdout


def test_each_rule_of_the_guide_has_a_fault():
    assert {rule for _, _, rule in FAULTS} == set(rules_of_the_guide())


@pytest.mark.parametrize(("fault", "cases", "rule"), FAULTS)
def test_a_fault_is_named_by_the_number_in_the_guide(fault, cases, rule):
    run = conform("--filter", cases, fault=fault)
    assert run.returncode == 1, run.stdout + run.stderr
    broken = re.findall(r"^Broken: rule (\d+) \((\w+)\)", run.stdout, re.MULTILINE)
    assert broken == [(rules_of_the_guide()[rule], rule)], run.stdout


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("floor_crashes", "crashed"), ("floor_exits", "exited"), ("floor_hangs", "hung")],
)
def test_a_death_costs_one_case(fault, cause):
    cases = ["--filter", "opcode/floor/f32", "--filter", "opcode/round/f32"]
    run = conform(*cases, "--jobs", "1", "--timeout", "5", fault=fault)
    assert f"FAILED opcode/floor/f32: rule 18 (opcodes): {cause}" in run.stdout
    assert run.stdout.endswith("1 passed, 1 failed, 0 skipped\n")


def test_files_are_run_and_their_names_stay_text_in_junit(tmp_path):
    right, wrong = SQUARE.replace("RESULT", "9"), SQUARE.replace("RESULT", "8")
    (tmp_path / os.fsdecode(b'<a&"\xc3\xa9\x01\xff>.mlir')).write_text(wrong)
    (tmp_path / "parts.mlir").write_text(f"{right}// -----{right}", newline="\r\n")
    (tmp_path / "notes.txt").write_text("not a test")
    run = conform(tmp_path, "--junit", tmp_path / "results.xml")
    assert run.returncode == 1
    suite = ElementTree.parse(tmp_path / "results.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    names = [case.get("name") for case in suite]
    assert names == ['<a&"é\ufffd\ufffd>.mlir', "parts.mlir:1", "parts.mlir:2"]
    assert "element 1 is 9, not 8" in suite[0].find("failure").text


def test_comments_are_neither_cases_nor_separators(tmp_path):
    square = SQUARE.replace("RESULT", "9")
    parts = ["\ufeff// RUN: it\n", f"\n// ------- Squares{square}// ", square, "\n"]
    (tmp_path / "parts.mlir").write_text("// -----".join(parts), encoding="utf-8")
    assert conform(tmp_path).stdout.endswith("2 passed, 0 failed, 0 skipped\n")


CLOSE = """
func.func @main() {
  %x = stablehlo.constant dense<1.0> : tensor<f32>
  %near = stablehlo.constant dense<1.00001> : tensor<f32>
  check.expect_close %x, %near, max_ulp_difference = 100 : tensor<f32>, tensor<f32>
  func.return
}
"""


def test_a_check_may_set_its_own_bound(tmp_path):
    (tmp_path / "close.mlir").write_text(CLOSE)
    run = conform(tmp_path)
    assert run.returncode == 0
    assert "higher-precision" not in run.stdout


@pytest.mark.parametrize(("expected", "status"), [("1.00001", 0), ("1.01", 1)])
def test_only_rounding_excuses_an_expected_value(tmp_path, expected, status):
    strict = CLOSE.replace("= 100", "= 1").replace("1.00001", expected)
    (tmp_path / "close.mlir").write_text(strict)
    assert conform(tmp_path).returncode == status


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_fault_in_a_part_has_its_line_in_the_file(tmp_path, newline):
    text = f"{SQUARE.replace('RESULT', '9')}// -----{SQUARE}"
    (tmp_path / "parts.mlir").write_text(text, newline=newline)
    output = conform(tmp_path).stdout
    assert "parts.mlir:12:" in output and "1 passed, 1 failed" in output


def test_bytecode_is_read_outside_its_folder():
    artifact = Path(__file__).parents[1] / "import" / "data" / "ops.1.0.0.mlirbc"
    assert "its @main has parameters" in conform(artifact).stdout


TOKEN = "!stablehlo.token"
CHANNEL = "channel_handle = #stablehlo.channel_handle<handle = 1, type"
SENDS_TOO_MUCH = f"""
func.func @send(%t: {TOKEN}) {{
  %x = stablehlo.constant dense<7> : tensor<4096xi32>
  %r = "stablehlo.send"(%x, %t) {{{CHANNEL} = 2>, is_host_transfer = true}}
      : (tensor<4096xi32>, {TOKEN}) -> {TOKEN}
  return
}}
func.func @receive(%t: {TOKEN}) {{
  %r:2 = "stablehlo.recv"(%t) {{{CHANNEL} = 3>, is_host_transfer = true}}
      : ({TOKEN}) -> (tensor<i32>, {TOKEN})
  return
}}
func.func @main() {{
  %t = stablehlo.after_all : {TOKEN}
  "interpreter.run_parallel"(%t, %t) {{programs = [[@send], [@receive]]}}
      : ({TOKEN}, {TOKEN}) -> ()
  return
}}
"""


def main_with(op):
    return f"func.func @main() {{\n{op} : () -> ()\nreturn\n}}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SENDS_TOO_MUCH, "what was sent has another size"),
        (main_with('"check.expect_eq"()'), "a check has no operand"),
        (main_with('"interpreter.run_parallel"() {programs = []}'), "no programs"),
    ],
    ids=["send", "check", "run"],
)
def test_a_faulty_file_is_not_taken_for_a_crash(tmp_path, text, cause):
    (tmp_path / "faulty.mlir").write_text(text)
    assert cause in conform(tmp_path, plugin="cpu").stdout


def test_an_interrupted_run_leaves_the_earlier_report(tmp_path):
    report = tmp_path / "results.xml"
    report.write_text("earlier")
    line = [os.environ["COMMAND"], "conform", "--plugin", FAULTY, "--junit", report]
    with subprocess.Popen(
        [*line, "--filter", "opcode/floor/f32"],
        env={**os.environ, "FAULT": "floor_hangs"},
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as run:
        assert run.stdout.readline().startswith(b"Checking")
        os.killpg(run.pid, signal.SIGTERM)
    assert report.read_text() == "earlier"


def test_strides_share_out_the_list():
    names = conform("--list").stdout.split()
    assert len(set(names)) == len(names)
    some = conform("--list", "--stride", "3", "--offset", "1").stdout.split()
    assert some == names[1::3]


@pytest.mark.parametrize(
    ("arguments", "plugin", "cause"),
    [
        (["--filter", "no such case"], FAULTY, "leave no case"),
        (["/no/such/file.mlir"], FAULTY, "cannot read"),
        (["--junit", "/no/such/folder/results.xml"], FAULTY, "No such file"),
        (["--junit", GUIDE / "results.xml"], FAULTY, "Not a directory"),
        (["--junit", GUIDE.parent], FAULTY, "it is a folder"),
        (["--jobs", "0"], FAULTY, "--jobs"),
        ([], "nonesuch", 'no plugin named "nonesuch"'),
    ],
)
def test_a_run_that_cannot_start_says_why(arguments, plugin, cause):
    run = conform(*arguments, plugin=plugin)
    assert (run.returncode, run.stdout) == (2, "")
    assert cause in run.stderr
