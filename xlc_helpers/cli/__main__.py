from xlc_helpers.cli.app import main

main()
