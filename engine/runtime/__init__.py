"""What the process and the machine provide: files, cores, memory, clocks and number formats."""
