def test_module(case, check):
    check(case)
