from xlc_helpers.cli.commands import main

main()
