from unjax.cli import main

main()
