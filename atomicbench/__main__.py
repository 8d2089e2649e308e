from atomicbench.cli import main

main()
