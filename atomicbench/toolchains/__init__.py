"""From a backend's file to kernels and their machine code. None of this needs the hardware."""
