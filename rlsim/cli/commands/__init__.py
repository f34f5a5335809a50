"""One module a command, each defining `command`. They import the library only when they run, to keep --help quick."""
