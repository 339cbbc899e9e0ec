from tileviz.cli import main

main(prog_name="tileviz")
