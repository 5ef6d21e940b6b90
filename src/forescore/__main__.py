from forescore.cli import main

main()
