"""The methods of Mahmoud et al. (2016) and Selim et al. (2020)."""
