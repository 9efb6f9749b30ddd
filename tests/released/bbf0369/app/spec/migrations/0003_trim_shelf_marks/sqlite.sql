-- Your own data steps go here: new tables and columns exist, and new constraints do not yet.
UPDATE book SET shelf_mark = trim(shelf_mark);
-- fold: book.shelf_mark
-- check: These books have no shelf mark
SELECT title FROM book WHERE shelf_mark = '';
