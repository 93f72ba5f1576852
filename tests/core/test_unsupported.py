"""A name that Salt has and we lack is called unsupported, and never a typo."""

import pytest

from localsalt.core.registry import functions_of, module_names, why_lacking
from tests.support.salt_source import functions_in, salt_folder

KINDS = ["states", "modules"]


@pytest.mark.parametrize("kind", KINDS)
def test_each_of_salts_functions_is_ours_or_is_called_unsupported(kind):
    salts = functions_in(salt_folder() / kind)
    assert len(salts["file"]) > 25
    unexplained = [
        f"{module}.{short}"
        for module, shorts in salts.items()
        for short in shorts
        if short not in functions_of(kind, module) and not why_lacking(kind, f"{module}.{short}")
    ]
    assert unexplained == []


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_that_we_have_is_called_unsupported(kind):
    modules = [module for module in module_names(kind) if functions_of(kind, module)]
    names = [entry.name for module in modules for entry in functions_of(kind, module).values()]
    assert [name for name in (*modules, *names) if why_lacking(kind, name)] == []


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("state.soft_kill", "is not supported: localsalt leaves out this function of Salt's"),
        ("osquery.version", "is not supported: localsalt leaves out this module of Salt's"),
        ("zpool.list", "it is in the extension saltext-zfs"),
        ("state.aply", "there is no function 'state.aply'; did you mean 'state.apply'?"),
        ("test.cross_test test", "'test' is a module; name one of its functions: test.arg, "),
    ],
)
def test_what_a_missing_name_is_told(site, name, said):
    called = site.salt_call(*name.split())
    assert called.status == 255
    assert said in called.output


def test_a_function_whose_need_is_unmet_is_no_typo(site):
    module = """
        from salt.utils.decorators import depends

        def boil(): pass

        @depends("no_such_library")
        def broil(): pass
    """
    site.write("states/_modules/kettle.py", module)
    assert "lacks what its @depends names" in site.salt_call("kettle.broil").stderr
    assert "did you mean 'kettle.boil'" in site.salt_call("kettle.boill").stderr
