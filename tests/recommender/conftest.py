from tests.openalex import openalex  # noqa: F401
