UPDATE orders SET paid = paid - $2 WHERE id = $1 AND paid >= $2
