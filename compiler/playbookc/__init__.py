"""The tools around the compiler and the runtime. The command line is their public face."""
