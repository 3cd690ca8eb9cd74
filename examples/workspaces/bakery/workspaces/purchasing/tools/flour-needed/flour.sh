# Called as: flour.sh --loaves N. A loaf takes half a kilogram.
echo $(( ($2 + 1) / 2 ))
