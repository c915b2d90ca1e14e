from tallygram.cli.main import main

main()
