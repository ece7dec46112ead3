"""Genomes: variants, haplotypes, families, and the reader of a user's VCF."""
