from murena.cli import main

main(prog_name="murena")
