from closeup._cli import main

main()
