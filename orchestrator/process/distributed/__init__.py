"""Several ranks: finding the launcher's other processes, and asking their workers as one."""
