"""The built-in metrics. Each subpackage is one family, and the modules at this level are shared by them."""
