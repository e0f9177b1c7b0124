"""The base class of all configs, which converts pydantic's validation errors to `ConfigError`."""

import inspect
import sys
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from emergent.base.errors import ConfigError, UnknownNameError, suggest

AnyDict = dict[str, Any]
"""A dict with string keys, such as a config section before validation."""


class Config(BaseModel):
    """The base class of every plugin's settings: a pydantic model that rejects unknown keys, NaN and infinity.

    The docstring under a field is its description in the reference and in the JSON schema.
    """

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False, defer_build=True)

    def __init_subclass__(cls, **options: Any) -> None:
        # pydantic reads the docstrings through inspect, which scans all loaded modules unless it has this entry.
        if file := getattr(sys.modules.get(cls.__module__), "__file__", None):
            inspect.modulesbyfile[file] = cls.__module__
        super().__init_subclass__(**options)

    @classmethod
    def parse(cls, table: Mapping[str, Any]) -> Self:
        """Validate a config section and return it as an instance of this class.

        Args:
            table: The values by field name.

        Raises:
            UnknownNameError: A key is not a field of this class.
            ConfigError: A value is missing or invalid. The error's ``key`` is the first such field.
        """
        for key in table:
            if key not in cls.model_fields:
                raise UnknownNameError(f"unknown key; {suggest(key, cls.model_fields)}", key)
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            raise _convert_validation_error(error) from None


def _convert_validation_error(error: ValidationError) -> ConfigError:
    """Return a one-line error for the first invalid field."""
    details = error.errors()
    location = details[0]["loc"][:1]
    field_details = [detail for detail in details if detail["loc"][:1] == location]
    # A union reports one error per member. A violated bound is more informative than a type mismatch.
    detail = next((detail for detail in field_details if not detail["type"].endswith("_type")), field_details[0])
    message = detail["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if location and detail["type"] != "missing":
        message += f" (got {detail['input']!r:.60})"
    return ConfigError(message, str(location[0]) if location else "")
