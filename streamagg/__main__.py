from streamagg.cli import main

main(prog_name="streamagg")
