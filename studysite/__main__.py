from studysite.cli import main

main()
