"""Numbers that trees can split on, made from dates, texts and categories of many levels."""
