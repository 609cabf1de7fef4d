from pixfeed.cli.main import main

main()
