from rerunwatch.daemon.cli import main

main()
