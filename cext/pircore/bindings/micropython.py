"""Generates the C source of the MicroPython native module."""

from pathlib import Path

from .declarations import Parameter, Prototype, generate_includes, parse_prototypes

_RUNTIME_HEADER = Path(__file__).with_suffix(".h")


def _get_parameter_kind(parameter: Parameter) -> str:
    """Return the C expression for the parameter's four signature bits; see micropython.h."""
    span = parameter.span
    if span is None:
        return "KIND_INTEGER"
    kind = span.item_type.upper() if span.item_type else f"RAW{8 * span.element_size}"
    return f"KIND_{kind} | WRITABLE" if span.writable else f"KIND_{kind}"


def _generate_function(prototype: Prototype) -> str:
    name, count = prototype.name, len(prototype.parameters)
    signature = " | ".join(
        f"(uint64_t)({_get_parameter_kind(parameter)}) << {4 * index}"
        for index, parameter in enumerate(prototype.parameters)
    )
    arguments = ", ".join(
        f"({parameter.c_type}){{args[{index}].data, args[{index}].count}}"
        if parameter.span
        else f"args[{index}].value"
        for index, parameter in enumerate(prototype.parameters)
    )
    return f"""
static mp_obj_t call_{name}(size_t n_args, const mp_obj_t *objects) {{
    _Static_assert({count} <= 16, "a signature holds at most 16 parameters");
    argument args[{count or 1}];
    unpack_arguments(args, objects, {signature or 0});
    return convert_result(pir_{name}({arguments}));
}}
static MP_DEFINE_CONST_FUN_OBJ_VAR_BETWEEN(object_{name}, {count}, {count}, call_{name});
"""


def generate_module_source() -> str:
    """Return a translation unit that exports every function of the core that runs on the node."""
    prototypes = parse_prototypes(node=True)
    names = [prototype.name for prototype in prototypes]
    return "\n".join(
        [
            _RUNTIME_HEADER.read_text(),
            *generate_includes(node=True),
            *map(_generate_function, prototypes),
            "mp_obj_t mpy_init(mp_obj_fun_bc_t *self, size_t n_args, size_t n_kw, mp_obj_t *args)",
            "{",
            "    MP_DYNRUNTIME_INIT_ENTRY",
            *(f"    export_function(MP_QSTR_{name}, &object_{name});" for name in names),
            "    MP_DYNRUNTIME_INIT_EXIT",
            "}\n",
        ]
    )
