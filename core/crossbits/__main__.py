from crossbits.cli import main

main()
