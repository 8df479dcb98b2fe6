from raywe.cli import main

main()
