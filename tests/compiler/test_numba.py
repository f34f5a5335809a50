"""rlsim reads bytecode with Numba's own reader, which is not public. These fail by name when a part of it moves."""

import importlib
import re

import pytest
from support import ROOT

USED = """
byteflow.TraceRunner.op_LOAD_ATTR errors.UnsupportedBytecodeError bytecode.ByteCode
bytecode.FunctionIdentity.from_function
interpreter.peep_hole_list_to_tuple interpreter.Interpreter.interpret ir.UNDEFINED ir.Expr.getattr ir.Assign ir.Var
ir.Arg ir.FreeVar ir.Global ir.Const ir.Yield ir.SetItem ir.SetAttr ir.Jump ir.Branch ir.Return ir.Raise
"""
OVERRIDDEN = "store get get_global_value post_process _remove_unused_temporaries"  # would silently cease to apply


@pytest.mark.parametrize("name", [*USED.split(), *(f"interpreter.Interpreter.{one}" for one in OVERRIDDEN.split())])
def test_a_private_name_is_still_there(name):
    module, *attributes = name.split(".")
    found = importlib.import_module(f"numba.core.{module}")
    for attribute in attributes:
        assert hasattr(found, attribute), f"Numba has moved {name}, which rlsim/compiler/bytecode.py needs"
        found = getattr(found, attribute)


def test_one_file_uses_numba_and_only_the_listed_names():
    texts = {path.name: path.read_text(encoding="utf-8") for path in (ROOT / "rlsim").rglob("*.py")}
    assert [name for name, text in texts.items() if re.search(r"(from|import) numba", text)] == ["bytecode.py"]
    for name in re.findall(r"\b(?:byteflow|errors|interpreter|ir)\.\w+", texts["bytecode.py"]):
        assert name in USED
