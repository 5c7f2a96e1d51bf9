"""How results are printed."""

_MOST_ITEMS = 5


def show_in_repr(kind: type, attributes: str) -> None:
    """Gives a class a `repr` of these attributes, without those that do not apply."""

    def describe(result: object) -> str:
        values = {name: getattr(result, name) for name in attributes.split()}
        shown = [f"{name}={_short(value)}" for name, value in values.items() if _applies(name, value)]
        return f"{kind.__name__}({', '.join(shown)})"

    kind.__repr__ = describe  # type: ignore[assignment]


def _applies(name: str, value: object) -> bool:
    is_empty = isinstance(value, list) and not value
    return value is not None and (not is_empty or name == "boxes")  # that a detector found none is a result


def _short(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.5g}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_short, value))})"
    if isinstance(value, list):
        rest = [f"and {len(value) - _MOST_ITEMS} more"] if len(value) > _MOST_ITEMS else []
        return f"[{', '.join([*map(_short, value[:_MOST_ITEMS]), *rest])}]"
    return repr(value)
