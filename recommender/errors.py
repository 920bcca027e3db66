class InputError(Exception):
    """Invalid user input. The message names the cause, and is displayed without a traceback."""
