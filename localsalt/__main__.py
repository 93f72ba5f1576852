from localsalt.cli import main

main()
