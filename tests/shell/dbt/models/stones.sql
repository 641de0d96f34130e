select carat, cut, x, y, z, price from 'data/diamonds.parquet' where price % 10 = 0
