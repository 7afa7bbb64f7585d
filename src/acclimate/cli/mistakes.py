"""A command line that cannot be parsed, in words that name the remedy."""

from collections.abc import Sequence

from cyclopts import CycloptsError, MissingArgumentError, UnknownOptionError, UnusedCliTokensError

from acclimate.cli.parser import COMMANDS, help_of
from acclimate.commands.arguments import Argument, arguments_of
from acclimate.errors import did_you_mean


def explain(error: CycloptsError, tokens: Sequence[str]) -> str:
    command, *rest = tokens
    if command not in COMMANDS:
        hint = did_you_mean(command, [*COMMANDS, "--help", "--version"])
        return f"There is no command '{command}'.{hint} The commands are {', '.join(COMMANDS)}."
    arguments = arguments_of(COMMANDS[command])
    if isinstance(error, UnknownOptionError):
        return _unknown_option(error.token.keyword or error.token.value, command)
    # Before the rest, since a mistyped option also makes the right one go missing, or leaves its value over.
    for token in error.unused_tokens or ():
        if token.startswith("-") and token.lstrip("-")[:1].isalpha() and _name_of(token) not in arguments:
            return _unknown_option(token, command)
    if isinstance(error, MissingArgumentError) and error.argument is not None:
        return _missing(arguments[error.argument.field_info.name], command, rest)
    if isinstance(error, UnusedCliTokensError) and error.unused_tokens:
        return _left_over(error.unused_tokens[0], command)
    return str(error)


def _name_of(option: str) -> str:
    return option.partition("=")[0].removeprefix("--").replace("-", "_")


def _see_help(command: str) -> str:
    return f"`acclimate {command} --help` lists the options."


def _unknown_option(option: str, command: str) -> str:
    option = option.partition("=")[0]
    if command == "train" and _name_of(option) in arguments_of(COMMANDS["adapt"]):
        return f"train has no option {option}, since it learns from the source alone. Use adapt."
    # The dashes that all options share would make any short name look close.
    hint = did_you_mean(_name_of(option), arguments_of(COMMANDS[command])).replace(" mean ", " mean --")
    return f"{command} has no option {option}.{hint.replace('_', '-') or ' ' + _see_help(command)}"


def _left_over(word: str, command: str) -> str:
    paths = [argument.label for argument in arguments_of(COMMANDS[command]).values() if argument.is_positional]
    takes = f"{' and '.join(paths)}, and then only options" if paths else "only options"
    return (
        f"'{word}' is left over: {command} takes {takes}. Put the name of its option before it, put quotes around a "
        f"path with spaces, or name a folder in place of several files. {_see_help(command)}"
    )


def _missing(argument: Argument, command: str, tokens: Sequence[str]) -> str:
    arguments = arguments_of(COMMANDS[command])
    given = [arguments[_name_of(token)] for token in tokens if token.startswith("--") and _name_of(token) in arguments]
    if argument in given:
        return f"{argument.label} needs a value. {help_of(argument)}"
    lists = [other.label for other in given if other.kind.typed_as == list[str]]
    if lists and argument.is_positional:
        return f"{argument.label} is missing. Put paths before {lists[0]}, which takes several values."
    described = help_of(argument)
    return f"{argument.label} is missing. Pass {described[:1].lower()}{described[1:]}"
