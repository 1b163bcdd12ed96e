"""State in popular libraries that tests often leak, under the names that their users know."""

from __future__ import annotations

import sys
from typing import Any

from .change import UNSET, Change, Gauge, Text

#: By module: an object that is watched as if it were the project's, its name, and the kind of its changes.
_ROOTS = {
    "django.conf": ("settings", "django.conf.settings", "setting"),
    "django.core.cache.backends.locmem": ("_caches", "django.core.cache", "shared_cache"),
}
#: By module: the name of what its `activate()` sets.
_ACTIVE = {
    "django.utils.translation.trans_real": "django.utils.translation.get_language()",
    "django.utils.timezone": "django.utils.timezone.get_current_timezone()",
}


def roots(module: str, names: dict[str, Any]) -> list[tuple[str, Any]]:
    attribute, name, _ = _ROOTS.get(module, ("", "", ""))
    return [(name, names[attribute])] if attribute in names else []


def recognise(change: Change) -> Change:
    kind = next((kind for _, name, kind in _ROOTS.values() if change.name.startswith(name)), change.kind)
    return change._replace(kind=kind, name=usual_name(change.name))


def usual_name(name: str) -> str:
    """Django's lazy settings keep their values one object down."""
    return name.replace("django.conf.settings._wrapped", "django.conf.settings")


def gauges() -> dict[str, Gauge]:
    return {name: _active(module) for module, name in _ACTIVE.items()}


def _active(module: str) -> Gauge:
    def read() -> Any:
        return getattr(getattr(sys.modules.get(module), "_active", None), "value", UNSET)

    def write(value: Any) -> None:
        holder = sys.modules[module]._active
        delattr(holder, "value") if value is UNSET else setattr(holder, "value", value)

    def show(value: Any) -> Any:
        return value if value is UNSET else Text(value.to_language() if hasattr(value, "to_language") else value)

    return Gauge(read, write, show, "activation")
