from sbccli.cli.main import main

main()
