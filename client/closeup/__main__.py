from closeup_cli.main import main

main()
