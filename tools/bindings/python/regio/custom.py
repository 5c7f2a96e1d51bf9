"""Custom operators: one rule gives forward and gradient. custom.pyi states the types."""

from regio import _native

globals().update({name: member for name, member in vars(_native.custom).items() if not name.startswith("_")})
