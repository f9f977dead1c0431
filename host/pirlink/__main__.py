from pirlink.cli import main

main()
