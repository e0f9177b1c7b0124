"""Boolean class attributes, such as ``packable``, by which a class declares a property of its own code."""


def is_declared(cls: type, name: str) -> bool:
    """Return whether ``cls`` sets the attribute ``name`` to True, or inherits that value and adds no code.

    A declaration covers the methods that its author saw. It does not hold for a subclass or mixin that defines a
    method or property, unless that class repeats it.
    """
    declaring_class = next((base for base in cls.__mro__ if name in vars(base)), None)
    if declaring_class is None or not vars(declaring_class)[name]:
        return False
    return not any(_defines_methods(base) for base in cls.__mro__ if base not in declaring_class.__mro__)


def _defines_methods(cls: type) -> bool:
    compiler_generated = ("__annotate__", "__annotate_func__", "__dict__", "__weakref__")
    return any(hasattr(value, "__get__") for name, value in vars(cls).items() if name not in compiler_generated)
