"""Where the loop's cases come from: a group, a script's calls of a timer, or a program's parts."""
