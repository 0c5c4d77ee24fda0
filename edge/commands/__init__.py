"""The subcommands' options and messages. Their work is done in the layers below."""
