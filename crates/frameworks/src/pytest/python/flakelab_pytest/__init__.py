"""The part of flakelab that has to run inside pytest. It runs what it is told to and reports; it decides nothing.

PYTEST_DONT_REWRITE
"""

from . import bytecode

bytecode.share_modules()
