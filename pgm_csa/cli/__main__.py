from pgm_csa.cli import program

program()
