from sqlearn.cli.app import main

main()
