"""Tables of counts, as papers print them and as sites share them."""
