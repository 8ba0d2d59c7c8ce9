"""Small files in each format."""

MARKOV = "MARKOV\n3\n2 2 3\n2\n1 0\n2 2 1\n\n2\n0.25 1e-05\n\n6\n1 2\n3 4\n5 2.5e-07\n"
BAYES = "BAYES\n2\n2 3\n2\n2 0 1\n1 0\n6\n0.1 0.2 0.7\n0.5 0.5 0\n2\n0.4 0.6\n"
BIF = """network lawn {
  property note = "braces {, a semicolon ; and http://example.org";
}
variable rain { type discrete [ 3 ] { none, <5, very heavy }; }
variable hose {
  type discrete [ 2 ] { off, on };
  property position = (1, 2);
}
variable wet { type discrete [ 2 ] { no, yes }; }
probability ( wet | hose, rain ) {  // not in the order of the variables
  (on, none) 0.2, 0.8;
  default 0.1, 0.9;
  (off, none) 1, 0;
  (off, very heavy) 1e-2, 0.99;
}
/* the causes */
probability ( rain ) { table 0.5, 0.3, 0.2; }
probability ( hose | rain ) { table 0.4 0.7 1.0 0.6 0.3 0.0; }
"""
