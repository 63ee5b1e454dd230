"""A few of ONNX's own operator cases. benchmarks/operator_cases.py takes hundreds."""

from tests import operator_cases

MODULES = ("add", "softmax", "equal", "det", "identity", "string_concat", "optionalgetelement")
RUN = ("test_add_uint8", "test_softmax_axis_1", "test_equal_bcast", "test_det_2d")
UNSUPPORTED = (
    "test_identity_sequence",
    "test_string_concat",
    "test_optional_get_element_optional_tensor",
)


def test_verdicts_agree_with_the_bare_tools_and_what_is_unsupported_says_so(suite):
    for case in operator_cases.collect(*MODULES):
        if case.name in (*RUN, *UNSUPPORTED):
            operator_cases.write(case, suite.root / case.name)
            suite.row(case.name, framework="onnx", source=case.name)
    for name in RUN:
        assert suite.case(name).stage == operator_cases.bare_verdict(suite.root / name, 1e-3, 1e-4)
    for name in UNSUPPORTED:
        result = suite.case(name)
        assert result.message.startswith("unsupported: ") and result.cause == "setup"
