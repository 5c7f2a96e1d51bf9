"""ONNX's own cases, through regio.backend."""

import pytest
from onnx_cases import SUITES, arrays_in, cases_of, check

import regio
from regio import backend


@pytest.mark.parametrize(("suite", "least_cases"), SUITES)
def test_every_case_in_scope_passes(suite, least_cases):
    faults, cases = {}, cases_of(suite)
    for folder, model in cases:
        try:
            check(folder, backend.prepare(model, threads=1).run(arrays_in(folder, "input")))
        except (AssertionError, regio.Error) as error:
            faults[folder.name] = str(error)
    assert not faults
    assert len(cases) >= least_cases
